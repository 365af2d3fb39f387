"""Code that api/generate writes from api/shuffled/v1/exchange.proto."""
