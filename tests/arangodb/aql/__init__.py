"""The query language: lexer, parser and evaluator."""
