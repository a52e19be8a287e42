"""How kernels become machine code. All that rests on numba's internals is here."""
