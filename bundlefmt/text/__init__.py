"""Reading the text files that people type and save. Hashed bytes never pass through here."""
