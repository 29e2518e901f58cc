"""Networks: their shapes, first weights and normalisers, and the policy that predicts with them."""
