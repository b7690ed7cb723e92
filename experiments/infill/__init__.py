"""More training tiles for `aerial`, from real ones with generated things in them."""
