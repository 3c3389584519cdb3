"""The ops, a folder a family. Each is one record and one `def`."""
