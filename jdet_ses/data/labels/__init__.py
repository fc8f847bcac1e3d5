"""Finding, checking, splitting and converting the labels that `formats` reads."""
