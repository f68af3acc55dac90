"""Config schemas, with one module for each group of steps that reads them."""
