"""An update is "append, then learn": a batch joins the record, and all else is derived from that."""
