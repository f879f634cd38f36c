"""Questions and results as pictures. It knows no test and no env."""
