package fanout

// IDSize is the size of a request's id as text.
const IDSize = 16

const hexDigits = "0123456789abcdef"

// AppendID appends a request's id, which is all that an echo needs for a tag.
func AppendID(buf []byte, id uint64) []byte {
	for shift := 60; shift >= 0; shift -= 4 {
		buf = append(buf, hexDigits[id>>shift&15])
	}
	return buf
}

// ParseID reads what AppendID wrote. It returns 0, which is no id, for anything else.
func ParseID(text []byte) (id uint64) {
	if len(text) != IDSize {
		return 0
	}
	for _, c := range text {
		switch {
		case '0' <= c && c <= '9':
			id = id<<4 | uint64(c-'0')
		case 'a' <= c && c <= 'f':
			id = id<<4 | uint64(c-'a'+10)
		default:
			return 0
		}
	}
	return id
}
