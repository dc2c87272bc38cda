// Builds a Keras 3 model from TensorFlow.js's layers and runs it. Each line of stdin is one request of
// difftest.Program, and gets one line of JSON in reply.
const readline = require("node:readline");
const tf = require("@tensorflow/tfjs");

tf.enableProdMode();

class Unsupported extends Error {}

const toTensor = ({ data, shape, dtype }) => tf.tensor(data.map(Number), shape, dtype);
const inJson = (value) => (Number.isFinite(value) ? value : String(value));
const toArray = (tensor) => ({ data: Array.from(tensor.dataSync(), inJson), shape: tensor.shape, dtype: tensor.dtype });
const camelCase = (text) => text?.replace(/_(.)/g, (_, letter) => letter.toUpperCase());

function recurrent(make, config) {
  if (config.reset_after) throw new Unsupported("its GRU has no reset_after");
  if (config.activation === "leaky_relu" || config.recurrent_activation === "leaky_relu")
    throw new Unsupported("it has no activation leaky_relu");
  return make({
    units: config.units,
    activation: camelCase(config.activation),
    recurrentActivation: camelCase(config.recurrent_activation),
    useBias: config.use_bias,
    returnSequences: config.return_sequences,
    returnState: config.return_state,
    goBackwards: config.go_backwards,
    stateful: config.stateful,
    recurrentInitializer: "zeros", // the default is slow, and the weights are set afterwards
  });
}

const LAYERS = {
  LSTM: (config) => recurrent(tf.layers.lstm, config),
  GRU: (config) => recurrent(tf.layers.gru, config),
  SimpleRNN: (config) => recurrent(tf.layers.simpleRNN, config),
  Masking: (config) => tf.layers.masking({ maskValue: config.mask_value }),
  Embedding: (config) =>
    tf.layers.embedding({ inputDim: config.input_dim, outputDim: config.output_dim, maskZero: config.mask_zero }),
  Bidirectional: ({ layer, merge_mode }) =>
    tf.layers.bidirectional({ layer: LAYERS[layer.class_name](layer.config), mergeMode: merge_mode }),
};

function build({ layers, input_layers, output_layers }, weights) {
  const made = {};
  const tensorAt = ([name, , index]) => made[name][index];
  const tensorOf = (argument) => tensorAt(argument.config.keras_history);
  for (const { class_name, name, config, inbound_nodes } of layers) {
    if (class_name === "InputLayer") {
      made[name] = [tf.input({ batchShape: config.batch_shape, dtype: config.dtype })];
    } else if (name in weights) {
      // Keras lists the operations that compute a mask too. TensorFlow.js passes masks on by itself.
      const [{ args, kwargs }] = inbound_nodes;
      const layer = LAYERS[class_name](config);
      const states = kwargs.initial_state ? { initialState: kwargs.initial_state.map(tensorOf) } : {};
      made[name] = [layer.apply(tensorOf(args[0]), states)].flat();
      layer.setWeights(weights[name].map(toTensor));
    }
  }
  const ports = (listed) => (Array.isArray(listed[0]) ? listed : [listed]).map(tensorAt);
  return tf.model({ inputs: ports(input_layers), outputs: ports(output_layers) });
}

let model;
const ACTIONS = {
  versions: () => ({ tfjs: tf.version.tfjs, node: process.versions.node }),
  load({ topology, weights }) {
    model?.dispose();
    model = undefined;
    model = build(JSON.parse(topology).config, weights);
    return {};
  },
  predict({ inputs }) {
    const tensors = inputs.map(toTensor);
    return { outputs: [model.predictOnBatch(tensors[1] ? tensors : tensors[0])].flat().map(toArray) };
  },
};

readline.createInterface({ input: process.stdin }).on("line", (line) => {
  const request = JSON.parse(line);
  let reply;
  try {
    tf.tidy(() => void (reply = ACTIONS[request.action](request)));
  } catch (error) {
    reply = error instanceof Unsupported ? { unsupported: error.message } : { error: error.stack };
  }
  console.log(JSON.stringify(reply));
});
