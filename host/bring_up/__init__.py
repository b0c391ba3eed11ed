"""Getting a real board going: finding it, uploading to it, and checking its wiring."""
