"""The systems of Penagarikano et al.: classifiers for each speaker, and LDA without labels."""
