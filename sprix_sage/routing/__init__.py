"""The stages of one decision. None of them changes anything."""
