"""How kernels are compiled and kept. Every use of numba's private parts is here."""
