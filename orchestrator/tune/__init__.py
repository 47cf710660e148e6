"""Running a lifecycle on Ray Tune: the searcher, the trainable and the actor pool."""
