// A page whose plots all come ready from the template.
import { drawAll } from "../plots/plot.js";

drawAll(document);
