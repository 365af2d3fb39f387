package yamlfile

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/goccy/go-yaml/ast"
)

// scalarText returns a single value as it was typed, less its quotes.
func scalarText(node ast.Node) (text string, err error) {
	switch n := node.(type) {
	case *ast.NullNode:
		return "", errors.New("the value is missing; if it is text such as null or starts with #, put it in quotes")
	case *ast.LiteralNode:
		text = n.Value.Value
	case *ast.StringNode:
		text = n.Value
	case ast.ScalarNode:
		text = n.GetToken().Value
	default:
		return "", fmt.Errorf("expected a single value, but found %s", describe(node))
	}
	if strings.ContainsRune(text, unicode.ReplacementChar) {
		return "", errors.New("the text is not valid UTF-8; save the file as UTF-8")
	}
	return text, nil
}

func describe(node ast.Node) string {
	switch node.Type() {
	case ast.MappingType:
		return "names with values"
	case ast.SequenceType:
		return "a list"
	case ast.NullType:
		return "nothing"
	}
	return fmt.Sprintf("%.60q", node.GetToken().Value)
}

func setScalar(v reflect.Value, text string) (err error) {
	switch p := v.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return p.UnmarshalText([]byte(text))
	case *time.Duration:
		*p, err = parseDuration(text)
		return err
	}
	digits := strings.ReplaceAll(text, "_", "")
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		word := strings.ToLower(text)
		v.SetBool(word == "true" || word == "yes" || word == "on")
		if !v.Bool() && word != "false" && word != "no" && word != "off" {
			return fmt.Errorf("expected true or false, but found %.60q", text)
		}
	case v.CanInt():
		n, err := strconv.ParseInt(digits, 10, v.Type().Bits())
		v.SetInt(n)
		return numberError("a whole number", text, err)
	case v.CanUint():
		n, err := strconv.ParseUint(digits, 10, v.Type().Bits())
		v.SetUint(n)
		return numberError("a whole number of 0 or more", text, err)
	case v.CanFloat():
		n, err := strconv.ParseFloat(digits, v.Type().Bits())
		if math.IsNaN(n) || math.IsInf(n, 0) {
			err = strconv.ErrRange
		}
		v.SetFloat(n)
		return numberError("a number", text, err)
	default:
		return fmt.Errorf("a %s cannot be read from a file", v.Type())
	}
	return nil
}

func numberError(want, text string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, strconv.ErrRange):
		return fmt.Errorf("%.60q is out of range", text)
	}
	return fmt.Errorf("expected %s, but found %.60q", want, text)
}
