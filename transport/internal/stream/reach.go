package stream

// OutOfReach reports whether the link has no connection, although one has been tried. It takes no lock.
func (l *Link) OutOfReach() bool {
	trouble := l.trouble.Load()
	return trouble != nil && trouble != &errNotTried
}
