// The list of live clusters.
import { handleCalls, leaveFor } from "../common/forms.js";

handleCalls((form, cluster) => leaveFor(`/clusters/${encodeURIComponent(cluster.name)}`));
