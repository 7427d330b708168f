"""`mountgate reproduce`: show five reported bugs, each on its model beside the reference."""
