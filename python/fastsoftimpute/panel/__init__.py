"""The effect of a treatment on a panel of units, from the outcomes that it hid."""
