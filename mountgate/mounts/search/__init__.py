"""The search of `mountgate explore` for random pods, and for what happens to them."""
