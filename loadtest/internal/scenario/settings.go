package scenario

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Settings returns all that is set for a run, its defaults included, as a file would have it.
func (r Run) Settings() string {
	r.Name = ""
	return strings.Join(settingsOf(reflect.ValueOf(r)), ", ")
}

func settingsOf(v reflect.Value) (settings []string) {
	for i := range v.NumField() {
		switch name := v.Type().Field(i).Tag.Get("yaml"); {
		case name == ",inline":
			settings = append(settings, settingsOf(v.Field(i))...)
		case name != "" && !v.Field(i).IsZero():
			settings = append(settings, name+": "+spell(v.Field(i)))
		}
	}
	return settings
}

func spell(v reflect.Value) string {
	var items []string
	switch value := reflect.Indirect(v).Interface().(type) {
	case Bandwidth:
		return Size(value).String() + "/s"
	case Measure:
		return value.unit.Format(value.Value)
	case Fault, Throttle:
		return "{" + strings.Join(settingsOf(reflect.Indirect(v)), ", ") + "}"
	case Placement:
		for _, node := range slices.Sorted(maps.Keys(value)) {
			items = append(items, fmt.Sprint(node, ": ", value[node]))
		}
		return "{" + strings.Join(items, ", ") + "}"
	}
	if v.Kind() != reflect.Slice {
		return fmt.Sprint(reflect.Indirect(v))
	}
	for i := range v.Len() {
		items = append(items, spell(v.Index(i)))
	}
	return "[" + strings.Join(items, ", ") + "]"
}
