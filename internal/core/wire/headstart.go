package wire

// HeadStart is how many records an account of version 2 admits, counted from its opening,
// whatever its limit on records says. That limit starts at one, until the consumer's speed is
// known, which matters for records that could go to another consumer. So only bound records use
// the head start, and a short exchange needs no more round trips than an empty one.
const HeadStart = 64
