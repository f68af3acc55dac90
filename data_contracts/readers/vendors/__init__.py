"""The parser of speech vendors' responses, shared by the readers, `hear` and `rehear correct`. See docs/vendors.md."""
