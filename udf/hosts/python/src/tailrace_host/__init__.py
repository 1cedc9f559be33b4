"""The worker process that runs Python functions for tailrace. udf/hosts/wire.h describes its protocol."""
