"""The ops, a module a family. Each is one record and one `def`."""
