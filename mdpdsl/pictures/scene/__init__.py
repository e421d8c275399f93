"""What every picture is made of: shapes, labels and colours, and the ways to paint them."""
