"""Pages for people: the offline report, and the page on which groups choose."""
