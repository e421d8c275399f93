"""Tables of data, as people and spreadsheets save them."""
