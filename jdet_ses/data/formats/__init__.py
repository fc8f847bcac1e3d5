"""Label formats. Each module's `find` lists the entries that it recognises in a `Listing`."""
