"""Dense layers in 16-bit integers: one reference, and a kernel for each kind of chip."""
