package importer

import (
	"net/url"
	"slices"
	"strings"
)

// curlBody sets the body, unless -G makes a query of it. method is empty where knee would choose the same.
func curlBody(c *command) (query, method string) {
	if file := c.text("upload-file", ""); file != "" {
		c.bodyFile(file)
		c.defaultHeader("Content-Type", "")
		return "", "PUT"
	}
	uses := c.take("data", "data-raw", "data-binary", "data-urlencode", "json")
	if uses == nil {
		curlForm(c)
		return "", ""
	}
	contentType := "application/x-www-form-urlencoded"
	if slices.ContainsFunc(uses, func(u *flagArg) bool { return u.name == "json" }) {
		contentType = "application/json"
		if c.defaultHeader("Accept", contentType); c.on("get") {
			c.defaultHeader("Content-Type", contentType)
		}
	}
	var data strings.Builder
	for _, u := range uses {
		if data.Len() > 0 && u.name != "json" {
			data.WriteByte('&')
		}
		data.WriteString(curlData(c, u))
	}
	if c.on("get") {
		return data.String(), ""
	}
	c.defaultHeader("Content-Type", contentType)
	switch file, isFile := strings.CutPrefix(uses[0].value, "@"); {
	case data.Len() == 0:
		return "", "POST"
	case isFile && uses[0].name != "data-raw" && c.read(file) == data.String():
		c.bodyFile(file)
	default:
		c.body(data.String())
	}
	return "", ""
}

func curlData(c *command, u *flagArg) string {
	switch file, isFile := strings.CutPrefix(u.value, "@"); {
	case u.name == "url-query" && strings.HasPrefix(u.value, "+"):
		return u.value[1:]
	case u.name == "data-urlencode", u.name == "url-query":
		name, content, named := strings.Cut(u.value, "=")
		if !named {
			if name, file, isFile = strings.Cut(u.value, "@"); !isFile {
				return url.QueryEscape(u.value)
			}
			content = c.read(file)
		}
		return strings.TrimPrefix(name+"=", "=") + url.QueryEscape(content)
	case !isFile || u.name == "data-raw":
		return u.value
	case u.name == "data":
		return strings.NewReplacer("\r", "", "\n", "").Replace(c.read(file))
	default:
		return c.read(file)
	}
}

// readsDataFile reports whether a flag takes a part of the body from a file.
func readsDataFile(u *flagArg) bool {
	if u.name == "data-urlencode" {
		return !strings.Contains(u.value, "=") && strings.Contains(u.value, "@")
	}
	return slices.Contains([]string{"data", "data-binary", "json"}, u.name) && strings.HasPrefix(u.value, "@")
}
