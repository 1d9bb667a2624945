
BxJÿw