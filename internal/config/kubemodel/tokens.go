package kubemodel

import (
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/sandcheck/sandcheck/controls"
)

const (
	tokenFolder = "/var/run/secrets/kubernetes.io/serviceaccount"
	// automaticVolume starts the name of the volume that the API server adds for the token.
	automaticVolume = "kube-api-access-"
)

// automount reports whether the API server would add a token, and what decides that: the pod, or else its account.
func (d *describer) automount() (bool, controls.Origin) {
	origin := d.pod.place.at("spec/automountServiceAccountToken")
	if setting := d.pod.Spec.AutomountServiceAccountToken; setting != nil || d.pod.admitted {
		return isTrue(setting) && !d.pod.admitted, origin
	}
	accounts := d.world.named[identity{"ServiceAccount", d.pod.Namespace, d.pod.ServiceAccount()}]
	if len(accounts) == 0 {
		d.assume("the ServiceAccount " + d.pod.ServiceAccount() + ", which was not seen, leaves automountServiceAccountToken on")
		return true, origin
	}
	for _, account := range accounts {
		if setting := account.Value.(*corev1.ServiceAccount).AutomountServiceAccountToken; setting == nil {
			return true, origin
		} else if *setting {
			return true, account.Place.at("automountServiceAccountToken")
		}
	}
	return false, accounts[0].Place.at("automountServiceAccountToken")
}

// tokens lists the container's own, then those that only others of its pod have.
func (d *describer) tokens() *controls.Tokens {
	automatic, origin := d.automount()
	tokens := &controls.Tokens{Origin: origin}
	of := func(c Container) []controls.Token {
		list := slices.Concat(d.mountedTokens(c), d.variableTokens(c))
		// Any mount at the very path keeps the API server from adding its own.
		if automatic && c.Role != Ephemeral && !slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == tokenFolder }) {
			list = append(list, controls.Token{Path: tokenFolder + "/token", Automatic: true, File: origin.File, Line: origin.Line})
		}
		return list
	}
	tokens.List = of(d.own)
	for _, other := range d.all {
		if other.Name == d.own.Name {
			continue
		}
		for _, token := range of(other) {
			isSame := func(t controls.Token) bool { return t.Audience == token.Audience && t.Secret == token.Secret }
			if token.Container = other.Name; !slices.ContainsFunc(tokens.List, isSame) {
				tokens.List = append(tokens.List, token)
			}
		}
	}
	return tokens
}

// automaticMount returns the mount that the API server would add, if any.
func (d *describer) automaticMount(tokens *controls.Tokens) []controls.Mount {
	if slices.ContainsFunc(d.own.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == tokenFolder }) {
		return nil
	}
	for _, token := range tokens.List {
		if token.Automatic && token.Container == "" && token.Path == tokenFolder+"/token" {
			return []controls.Mount{{Path: tokenFolder, Type: "projected", ReadOnly: true}}
		}
	}
	return nil
}

func (d *describer) mountedTokens(c Container) (tokens []controls.Token) {
	for _, mount := range c.VolumeMounts {
		index, defined := d.volumes[mount.Name]
		if !defined {
			continue
		}
		volume, at := d.pod.Spec.Volumes[index], "spec/volumes/"+strconv.Itoa(index)
		// put adds a file of the volume, if the mount shows that part.
		put := func(token controls.Token, file, at string) {
			if whole, part := path.Join("/", file), path.Join("/", mount.SubPath); file != "" && controls.Within(whole, part) && len(tokens) < maxListed {
				origin := d.pod.place.at(at)
				token.Path, token.File, token.Line = controls.Rebase(whole, part, path.Join("/", mount.MountPath)), origin.File, origin.Line
				tokens = append(tokens, token)
			}
		}
		putSecret := func(name string, items []corev1.KeyToPath, at string) {
			if file := tokenFileOf(items); file != "" && d.holdsToken(c, name, at) {
				put(controls.Token{Secret: name}, file, at)
			}
		}
		if volume.Secret != nil {
			putSecret(volume.Secret.SecretName, volume.Secret.Items, at+"/secret")
		}
		if volume.Projected == nil {
			continue
		}
		for i, source := range volume.Projected.Sources {
			at := at + "/projected/sources/" + strconv.Itoa(i)
			if token := source.ServiceAccountToken; token != nil {
				put(controls.Token{Audience: audienceOf(token), Automatic: strings.HasPrefix(volume.Name, automaticVolume)}, token.Path, at)
			} else if source.Secret != nil {
				putSecret(source.Secret.Name, source.Secret.Items, at)
			}
		}
	}
	return tokens
}

// audienceOf is empty for the names that API servers usually answer to.
func audienceOf(token *corev1.ServiceAccountTokenProjection) string {
	if name := strings.TrimPrefix(token.Audience, "https://"); name == "api" || name == "kubernetes" || strings.HasPrefix(name, "kubernetes.default") {
		return ""
	}
	return token.Audience
}

// tokenFileOf returns where a Secret's key "token" is put, or "" if it is left out.
func tokenFileOf(items []corev1.KeyToPath) string {
	if len(items) == 0 {
		return corev1.ServiceAccountTokenKey
	}
	if i := slices.IndexFunc(items, func(item corev1.KeyToPath) bool { return item.Key == corev1.ServiceAccountTokenKey }); i >= 0 {
		return items[i].Path
	}
	return ""
}

func (d *describer) variableTokens(c Container) (tokens []controls.Token) {
	put := func(variable, secret, at string) {
		if d.holdsToken(c, secret, at) {
			origin := d.pod.place.at(at)
			tokens = append(tokens, controls.Token{Variable: variable, Secret: secret, File: origin.File, Line: origin.Line})
		}
	}
	for i, variable := range c.Env {
		if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil && from.SecretKeyRef.Key == corev1.ServiceAccountTokenKey {
			put(variable.Name, from.SecretKeyRef.Name, c.path+"env/"+strconv.Itoa(i))
		}
	}
	for i, source := range c.EnvFrom {
		if source.SecretRef != nil {
			put(source.Prefix+corev1.ServiceAccountTokenKey, source.SecretRef.Name, c.path+"envFrom/"+strconv.Itoa(i))
		}
	}
	return tokens
}

// holdsToken reports whether a Secret that a container uses is known to be a service account's token.
func (d *describer) holdsToken(c Container, secret, at string) bool {
	definitions := d.world.named[identity{"Secret", d.pod.Namespace, secret}]
	if len(definitions) == 0 && c.Name == d.own.Name {
		d.noteUnknown(d.pod.place.at(at), "the Secret "+secret+", which was not seen, may be a service account's token", controls.TokensSection)
	}
	return slices.ContainsFunc(definitions, func(object Object) bool {
		return object.Value.(*keyHolder).Type == corev1.SecretTypeServiceAccountToken
	})
}
