package compose

import (
	"errors"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/tree"
	"github.com/go-viper/mapstructure/v2"
)

func projectName(text string) string {
	return strings.TrimLeft(regexp.MustCompile(`[^a-z0-9_-]`).ReplaceAllString(strings.ToLower(text), ""), "_-")
}

// cast reads text, such as a variable's, as a value of another type.
type cast func(text string) (any, error)

func asBoolean(text string) (any, error) {
	switch strings.ToLower(text) {
	case "true", "y", "yes", "on":
		return true, nil
	case "false", "n", "no", "off":
		return false, nil
	}
	return nil, errors.New("neither true nor false")
}

func asInteger(text string) (any, error) { return strconv.Atoi(text) }
func asFloat(text string) (any, error)   { return strconv.ParseFloat(text, 64) }
func asUmask(text string) (any, error)   { return strconv.ParseUint(text, 0, 32) }

// casts has the values that Compose reads as another type than text. They are filed by their last key,
// since trying each pattern on each value is slow.
var casts = sync.OnceValue(func() map[string]map[tree.Path]cast {
	byKey := map[string]map[tree.Path]cast{}
	add := func(to cast, owners, keys string) {
		for owner := range strings.FieldsSeq(owners) {
			for key := range strings.FieldsSeq(keys) {
				pattern := tree.Path(owner + "." + key)
				if byKey[pattern.Last()] == nil {
					byKey[pattern.Last()] = map[tree.Path]cast{}
				}
				byKey[pattern.Last()][pattern] = to
			}
		}
	}
	const workloads = "services.* jobs.*"
	const containers = workloads + " services.*.pre_start.*"
	add(asBoolean, "networks.*", "external internal attachable enable_ipv4 enable_ipv6")
	add(asBoolean, "volumes.* secrets.* configs.*", "external")
	add(asBoolean, containers, "init networks.*.use_service_name_alias oom_kill_disable privileged read_only volumes.[].read_only volumes.[].volume.nocopy")
	add(asInteger, containers, "cpu_count cpu_period cpu_quota cpu_rt_period cpu_rt_runtime cpu_shares oom_score_adj pids_limit ulimits.* ulimits.*.hard ulimits.*.soft")
	add(asFloat, containers, "cpu_percent cpus")
	add(asUmask, containers, "umask")
	add(asBoolean, workloads, "depends_on.*.required depends_on.*.restart healthcheck.disable stdin_open tty")
	add(asInteger, workloads, "healthcheck.retries ports.[].target")
	add(asInteger, "services.*", "scale deploy.replicas deploy.restart_policy.max_attempts deploy.placement.max_replicas_per_node")
	add(asInteger, "services.*.deploy.update_config services.*.deploy.rollback_config", "parallelism")
	add(asFloat, "services.*.deploy.update_config services.*.deploy.rollback_config", "max_failure_ratio")
	return byKey
})

func castFor(keys []string) cast {
	if len(keys) < 3 {
		return nil
	}
	last := keys[len(keys)-1]
	if keys[len(keys)-2] == "ulimits" {
		last = tree.PathMatchAll
	}
	candidates := casts()[last]
	if candidates == nil {
		return nil
	}
	var path tree.Path
	for _, key := range keys {
		path = path.Next(key)
	}
	for pattern, cast := range candidates {
		if path.Matches(pattern) {
			return cast
		}
	}
	return nil
}

// convert fills one of compose-go's types from a part of a document.
func convert(part, into any) error {
	decoder, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{DecodeHook: convertValue, Result: into, TagName: "yaml", Squash: true})
	if err != nil {
		return err
	}
	return decoder.Decode(part)
}

func convertValue(from, to reflect.Value) (any, error) {
	type selfReading interface{ DecodeMapstructure(any) error }
	if reader, ok := reflect.New(to.Type()).Interface().(selfReading); ok {
		err := reader.DecodeMapstructure(from.Interface())
		return reflect.ValueOf(reader).Elem().Interface(), err
	}
	switch kind := to.Kind(); {
	case from.Kind() == reflect.Int && kind == reflect.String:
		return strconv.FormatInt(from.Int(), 10), nil
	case from.Kind() != reflect.String:
	case kind == reflect.Bool:
		return asBoolean(from.String())
	case kind == reflect.Int, kind == reflect.Int64:
		return asInteger(from.String())
	case kind == reflect.Float32, kind == reflect.Float64:
		return asFloat(from.String())
	}
	return from.Interface(), nil
}
