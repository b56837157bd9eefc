package plan

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
)

var (
	nonWord = lazyregexp.New(`\W+`)
	// amount is a number that may have a unit, such as a port, a size or a time.
	amount = lazyregexp.New(`^\d{1,5}(\.\d+)?[a-zA-Z%/]{0,2}$`)
	// filled matches the literal part of a secret that also has references: the password in
	// "${USER}:word", or the other cookie in "a=${A}; b=word".
	filled           = lazyregexp.New(`^:\w|=\w`)
	namedPlaceholder = lazyregexp.New(`\{(?:raw:|data:)?\pL[\pL\pN_]*\}`)
	// onlyFraming matches what stands around placeholders in a credential: a scheme, or cookies' names.
	onlyFraming = lazyregexp.New(`^(?:Bearer|Basic|Token|[\w.-]+=|[ :;"])*$`)
)

// Secrets finds the secrets in a value of the named option, or in a "target".
func Secrets(name, value string) []redact.Span {
	// A placeholder is filled in during the run, so it is no secret itself.
	rest := namedPlaceholder.ReplaceAllStringFunc(value, func(match string) string {
		if redact.Random(match[1 : len(match)-1]) {
			return match
		}
		return strings.Repeat(" ", len(match))
	})
	return slices.DeleteFunc(secretsByLook(name, value), func(span redact.Span) bool {
		left := rest[span.From:span.To]
		return left != value[span.From:span.To] && onlyFraming.MatchString(left)
	})
}

func secretsByLook(name, value string) []redact.Span {
	o, _ := option.Find(Options(), name)
	switch {
	case value == "", name == captureName:
		return nil
	case slices.Contains(expressionKeys, name):
		return expressionSecrets(name, value)
	case o.Secret && (o.Public == nil || !o.Public(value)):
		return []redact.Span{{To: len(value), Name: name}}
	case name == "vary":
		return variedSecrets(value)
	case !sent(name, value):
		return nil
	case TakesFields(o):
		return fieldSecrets(value)
	case name == "header":
		return redact.InHeader(value)
	case name == "target" && SchemeOf(value).Pathless, o.Arg == "ADDRESS":
		return redact.InAddress(value)
	case name == "target" || o.Arg == "PATH":
		return redact.InURL(value)
	}
	return redact.InText(value)
}

// sent reports whether a value may go to a server: it neither sets up the run nor names a file.
func sent(name, value string) bool {
	o, _ := option.Find(Options(), name)
	_, ofRun := option.Find(new(Built).options(), name)
	from, to := FileIn(o, value)
	return !ofRun && from == to && o.Arg != "DIR"
}

// Redacted returns the plan as it may be kept and shown: with a reference to the
// environment in place of each secret, and without the settings of Output.
func (p Plan) Redacted() Plan {
	for _, o := range new(Output).options() {
		p = p.Without(o.Name)
	}
	variables, parameters, tainted := variables{}, p.SecretParameters, p.ReadBySecrets
	p.SecretParameters, p.ReadBySecrets = nil, nil
	hideParameter := func(s Setting) Setting {
		if slices.Contains(tainted, FlagName(s.Name)) && s.Value != "" {
			s.Value, s.Refs = variables.replace(s.Name, s.template()), true
		}
		return s
	}
	p.Settings = slices.Clone(p.Settings)
	for i, s := range p.Settings {
		if s.Name == "vary" && slices.Contains(tainted, FlagName(variedName(s.Value))) {
			p.Settings[i].Value, p.Settings[i].Refs = ChangeValues(s.template(), func(name, value string) string {
				if amount.MatchString(value) && !secretByName(name, value) { // a table needs these as its labels
					return value
				}
				return variables.replace(name, value)
			}), true
		} else if p.NamesPreset() && sent(s.Name, s.Value) { // a parameter that was given as a flag
			p.Settings[i] = hideParameter(s)
		}
	}
	p = p.each(func(s Setting) Setting { return variables.hide(s, parameters) })
	if p.Parameters = slices.Clone(p.Parameters); !p.needsPreset() && !p.NamesPreset() {
		p.Parameters = nil
	}
	for i, s := range p.Parameters {
		p.Parameters[i] = variables.hide(hideParameter(s), parameters)
	}
	return p
}

// hide returns a setting with references in place of its secrets and of these parameters' values.
func (v variables) hide(s Setting, parameters []Setting) Setting {
	s.Origin = ""
	template := s.template()
	if sent(s.Name, s.Value) {
		template = v.replaceParameters(template, parameters)
	}
	redacted, from := "", 0
	for _, span := range Secrets(s.Name, blanked(template)) {
		redacted += withoutFallbacks(template[from:span.From], false) + v.replace(span.Name, template[span.From:span.To])
		from = span.To
	}
	if redacted += withoutFallbacks(template[from:], false); redacted != s.template() {
		s.Value, s.Refs = redacted, true
	}
	return s
}

// NoteReads marks the parameters that a setting has read for redaction, if the setting has a secret.
// Their values may have been encoded or cut up on the way, so the secret's text cannot tell.
func (p *Plan) NoteReads(s Setting, parameters []Setting) {
	if len(parameters) == 0 {
		return
	}
	shown := variables{}.hide(s, p.SecretParameters).Value
	for _, parameter := range parameters {
		// An amount that the setting still shows, such as a page's size beside a token, needs no hiding.
		if shown != s.Value && (!amount.MatchString(parameter.Value) || !strings.Contains(blanked(shown), parameter.Value)) {
			p.ReadBySecrets = append(p.ReadBySecrets, parameter.Name)
		}
	}
}

// blanked hides references, so that their names are not taken for secrets.
func blanked(template string) string {
	return reference.ReplaceAllStringFunc(template, func(match string) string { return strings.Repeat("$", len(match)) })
}

// NoteParameter marks a preset parameter's value for redaction, if its name looks like a secret's.
func (p *Plan) NoteParameter(name, value string) {
	if secretByName(name, value) {
		p.SecretParameters = append(p.SecretParameters, Setting{Name: name, Value: value})
	}
}

func secretByName(name, value string) bool {
	return redact.SecretName(name) && (!harmless(value) || len(value) >= 4 && amount.MatchString(value) && redact.PINName(name))
}

func harmless(value string) bool {
	return len(value) < 4 || amount.MatchString(value) || redact.CommonWord(value)
}

// variables maps the names that stand for secrets to those secrets.
type variables map[string]string

// replace returns references for a secret. It keeps those that the secret already has.
func (v variables) replace(name, secret string) string {
	text, from := "", 0
	literal := func(part string) string {
		if filled.MatchString(part) || redact.MayBeSecret(part) || redact.InText(part) != nil {
			return v.reference(name, part)
		}
		return part
	}
	for _, at := range reference.FindAllStringIndex(secret, -1) {
		if match := secret[at[0]:at[1]]; match != "$${" {
			text, from = text+literal(secret[from:at[0]])+withoutFallbacks(match, true), at[1]
		}
	}
	if from == 0 {
		return v.reference(name, secret)
	}
	return text + literal(secret[from:])
}

func (v variables) replaceParameters(template string, parameters []Setting) string {
	for _, p := range parameters {
		text := ""
		for at := strings.Index(blanked(template), p.Value); at >= 0; at = strings.Index(blanked(template), p.Value) {
			text, template = text+template[:at]+v.reference(p.Name, p.Value), template[at+len(p.Value):]
		}
		template = text + template
	}
	return template
}

func (v variables) reference(name, secret string) string {
	stem := "KNEE_" + strings.ToUpper(nonWord.ReplaceAllString(name, "_"))
	variable := stem
	for n := 2; cmp.Or(v[variable], secret) != secret; n++ {
		variable = stem + "_" + strconv.Itoa(n)
	}
	v[variable] = secret
	return "${" + variable + "}"
}

// withoutFallbacks drops the fallbacks of references: all, or those that may be secrets.
func withoutFallbacks(template string, all bool) string {
	return reference.ReplaceAllStringFunc(template, func(match string) string {
		name, fallback, _ := strings.Cut(match, ":-")
		if len(fallback) > 1 && (all || redact.SecretName(name[2:]) || redact.InText(strings.TrimSuffix(fallback, "}")) != nil) {
			return name + "}"
		}
		return match
	})
}

// secrets lists the secrets that can be told from the text of a plan without references.
func (p Plan) secrets() (all []string) {
	for _, parameter := range p.SecretParameters {
		all = append(all, parameter.Value)
	}
	p.each(func(s Setting) Setting {
		spans := Secrets(s.Name, s.Value)
		all = append(all, redact.Values(s.Value, spans)...)
		if o, _ := option.Find(Options(), s.Name); o.Arg == "USER:PASSWORD" && len(spans) > 0 {
			_, password, _ := strings.Cut(s.Value, ":")
			all = append(all, password) // which a target may quote alone
		}
		return s
	})
	return all
}

// variableSecrets returns what must be hidden of a variable that went into a setting.
// All that goes to a server is hidden, except a host, an amount or an ordinary word.
func variableSecrets(name, value string, into Setting) []string {
	_, place, isURL := strings.Cut(value, "://")
	switch {
	case value == "":
		return nil
	case redact.SecretName(name):
		return []string{value}
	case isURL:
		secrets := redact.URLSecrets(value)
		if at := strings.IndexAny(place, "/?"); at >= 0 && len(place)-at > 8 {
			secrets = append(secrets, place[at+1:])
		}
		return secrets
	case into.Name == "target" && strings.Contains(hostOf(into.Value), value):
		return nil
	case !sent(into.Name, into.Value) || into.Name == "label" || into.Name == "watch":
		return redact.Values(value, redact.InText(value))
	case harmless(value):
		return nil
	}
	return []string{value}
}

func hostOf(url string) string {
	if _, rest, found := strings.Cut(url, "://"); found {
		url = rest
	}
	url = url[:strings.IndexAny(url+"/", "/?#")]
	return url[strings.LastIndex(url, "@")+1:]
}

// indexOf indexes the files that a run has read. Schemas and certificates are left
// out, and so are the names of columns: they are public, and errors need their words.
func (p Plan) indexOf(files map[string][]byte) *redact.Index {
	usedAs := map[string]string{}
	p.each(func(s Setting) Setting {
		if s.Name == "data" || s.Name == "urls" {
			usedAs[s.Value] = s.Name
		}
		return s
	})
	return redact.NewIndex(func() (texts []string) {
		for name, data := range files {
			text, err := option.Decode(data)
			if err != nil && !slices.Contains(data, 0) {
				text = string(data) // in any other encoding, the ASCII values are the same
			}
			switch usedAs[name] {
			case "data":
				text = text[strings.IndexAny(text+"\n", "\r\n"):]
			case "urls":
				text = doubtfulInURLs(text)
			}
			if !strings.HasSuffix(name, ".proto") && !strings.Contains(text, "-----BEGIN CERTIFICATE") {
				texts = append(texts, text)
			}
		}
		return texts
	})
}

// doubtfulInURLs returns the parts of a list of URLs that may be secrets, so that a failure can
// show which page it was. It is a quick form of redact.InURL, for a million lines.
func doubtfulInURLs(list string) string {
	var parts strings.Builder
	secretName := map[string]bool{}
	for part := range strings.FieldsFuncSeq(list, func(r rune) bool { return r <= ' ' || r == '/' || r == '?' || r == '&' || r == ';' }) {
		name, value, named := strings.Cut(part, "=")
		if _, known := secretName[name]; named && !known {
			secretName[name] = redact.SecretName(name)
		}
		if !named && len(part) >= 8 && redact.Random(part) {
			parts.WriteString(part + "\n")
		} else if named && (secretName[name] || len(value) >= 6 && redact.MayBeSecret(value)) {
			parts.WriteString(value + "\n")
		}
	}
	return parts.String()
}

// redactingWorkload adds to a workload's description the secrets that only the plan knows.
type redactingWorkload struct {
	protocol.Workload
	secrets []string
	files   *redact.Index
}

func (w redactingWorkload) Prepare(ctx context.Context, run protocol.Run) error {
	w.files.Load() // build the index now, so that it takes no CPU during the load
	return w.Workload.Prepare(ctx, run)
}

func (w redactingWorkload) Describe() protocol.Description {
	d := w.Workload.Describe()
	// Do not mask a password that equals part of the host name, if the protocol has already
	// masked it in the URL: a masked host would reveal the password.
	host := hostOf(d.URL)
	shown := slices.DeleteFunc(slices.Clone(w.secrets), func(s string) bool { return slices.Contains(d.Secrets, s) && strings.Contains(host, s) })
	d.URL = redact.Hide(d.URL, shown...)
	d.Secrets, d.Files = slices.Concat(d.Secrets, w.secrets), w.files
	d.Summary, d.Operations = redact.Hide(d.Summary, shown...), hideAll(d.Operations, shown)
	d.Journeys = slices.Clone(d.Journeys)
	for i, j := range d.Journeys {
		d.Journeys[i].Name = redact.Hide(j.Name, shown...)
	}
	if advise := d.Advise; advise != nil {
		d.Advise = func(totals protocol.Totals) []string {
			remarks := hideAll(advise(totals), shown)
			for i, remark := range remarks {
				remarks[i] = w.files.HideInPaths(remark) // such as where the target redirects to
			}
			return remarks
		}
	}
	return d
}

func hideAll(texts, secrets []string) (hidden []string) {
	for _, text := range texts {
		hidden = append(hidden, redact.Hide(text, secrets...))
	}
	return hidden
}
