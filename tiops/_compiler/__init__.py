"""One graph form, and the passes from it to a launch list: simplify, fuse, assign buffers, lower."""
