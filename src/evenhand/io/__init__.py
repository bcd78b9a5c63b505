"""Files and frames in, tables out. Input is read and checked here, once."""
