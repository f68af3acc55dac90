"""`rehear correct`: correction of transcript files that preserves their format. See docs/vendors.md."""
