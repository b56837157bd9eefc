package resp

import "strconv"

// AppendHeader appends the line that begins an array ('*') or a string ('$').
func AppendHeader(buf []byte, kind byte, length int) []byte {
	buf = strconv.AppendInt(append(buf, kind), int64(length), 10)
	return append(buf, '\r', '\n')
}

// AppendString appends one argument of a command.
func AppendString[Text string | []byte](buf []byte, text Text) []byte {
	buf = append(AppendHeader(buf, '$', len(text)), text...)
	return append(buf, '\r', '\n')
}

// AppendCommand appends a whole command.
func AppendCommand(buf []byte, arguments ...string) []byte {
	buf = AppendHeader(buf, '*', len(arguments))
	for _, argument := range arguments {
		buf = AppendString(buf, argument)
	}
	return buf
}
