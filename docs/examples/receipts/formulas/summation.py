def holds(terms, total):
    """Casting out nines: a sum and its terms leave the same remainder."""
    return sum(term % 9 for term in terms) % 9 == total % 9
