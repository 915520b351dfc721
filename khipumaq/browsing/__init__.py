"""What a person who walks through the record needs, beyond the questions that agents ask too."""
