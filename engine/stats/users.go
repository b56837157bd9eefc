package stats

// Users says what the users of journeys are doing at one moment.
type Users struct {
	LoggingIn int
	LoggedOut int // their last login failed, and they will try again
	Thinking  int // within a journey or between two
	Waiting   int // for a reply
	Free      int // for the next journey of a schedule
}

// Add merges other into u.
func (u *Users) Add(other Users) {
	u.LoggingIn += other.LoggingIn
	u.LoggedOut += other.LoggedOut
	u.Thinking += other.Thinking
	u.Waiting += other.Waiting
	u.Free += other.Free
}
