"""A large module that is imported on first use."""

TABLE = b"t" * (24 << 20)
