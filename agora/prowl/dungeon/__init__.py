"""agora's own game and simulation model as parts for PROWL's loops."""
