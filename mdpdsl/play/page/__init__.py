"""The parts of the page, in NiceGUI. `layout` puts them together."""
