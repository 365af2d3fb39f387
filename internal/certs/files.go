package certs

// ClientSuffix ends the name of every sender and operator, after one label of
// its own. One wildcard certificate covers them all, and can pass for no node.
const ClientSuffix = ".client.shuffled"

// OperatorSuffix takes the place of ClientSuffix for an operator under Files.Roles.
// A wildcard stands for just one label, so the clients' certificate cannot claim it.
const OperatorSuffix = ".operator" + ClientSuffix

// Files says where certificates are: either Dir is set, or CA, Cert and Key are.
type Files struct {
	Dir  string `yaml:"dir"` // as written by shuffled certs
	CA   string `yaml:"ca"`
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`
	// ClientCert and ClientKey are for senders and operators; Cert and Key by default.
	ClientCert string `yaml:"client-cert"`
	ClientKey  string `yaml:"client-key"`
	// Roles lets only the holder of the operator's certificate drain a node.
	Roles        bool   `yaml:"roles"`
	OperatorCert string `yaml:"operator-cert"`
	OperatorKey  string `yaml:"operator-key"`
}
