"""The six stages. Each imports torch only once it knows that the cache cannot answer."""
