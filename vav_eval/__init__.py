"""The tester: does an agent want what you want, and if not, where does it go wrong?"""
