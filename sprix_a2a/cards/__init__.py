"""Reading Agent Cards of protocol 0.2, 0.3 and 1.0, with a module for each part of a card.

`profile` joins a card to the caller's own evidence. Nothing here fetches a card or calls an agent.
"""
