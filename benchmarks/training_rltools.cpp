// RLtools' PPO on its own C++ Pendulum, for benchmarks/training.py, which defines OUR_*.
// Usage: training_rltools SEED UPDATES LEARNING_RATE NOISE FINAL_NOISE
// Prints the CPU seconds spent learning, the inputs' mean and spread, and the three layers.
#include <rl_tools/operations/cpu_mux.h>
// The order of these is RLtools' own.
#include <rl_tools/nn/optimizers/adam/instance/operations_generic.h>
#include <rl_tools/nn/operations_cpu_mux.h>
#include <rl_tools/nn/layers/standardize/operations_generic.h>
#include <rl_tools/nn_models/mlp_unconditional_stddev/operations_generic.h>
#include <rl_tools/nn_models/sequential/operations_generic.h>
#include <rl_tools/nn/optimizers/adam/operations_generic.h>
#include <rl_tools/rl/environments/pendulum/operations_cpu.h>
#include <rl_tools/rl/algorithms/ppo/loop/core/config.h>
#include <rl_tools/rl/algorithms/ppo/loop/core/operations_generic.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <ctime>

namespace rlt = rl_tools;
namespace ppo = rlt::rl::algorithms::ppo;
using Device = rlt::devices::DEVICE_FACTORY<>;
using Index = Device::index_t;
using Types = rlt::numeric_types::Policy<float>;
using Stock =
    rlt::rl::environments::Pendulum<rlt::rl::environments::pendulum::Specification<float, Index>>;

// RLtools does not normalise returns, and learns far sooner from rewards scaled by hand.
struct Pendulum : Stock {};
template <typename State, typename Action, typename Random>
float reward(Device &device, const Pendulum &pendulum, Stock::Parameters &parameters,
             const State &state, const Action &action, const State &next, Random &random) {
    const Stock &stock = pendulum;
    return (1 - OUR_DISCOUNT) / 4 * rlt::reward(device, stock, parameters, state, action, next, random);
}

struct Settings : ppo::loop::core::DefaultParameters<Types, Index, Pendulum> {
    static constexpr Index ACTOR_HIDDEN_DIM = OUR_WIDTH, CRITIC_HIDDEN_DIM = OUR_WIDTH;
    static constexpr bool NORMALIZE_OBSERVATIONS = true;
    static constexpr Index EPISODE_STEP_LIMIT = 200;
    static constexpr Index N_ENVIRONMENTS = OUR_ENVIRONMENTS, ON_POLICY_RUNNER_STEPS_PER_ENV = OUR_HORIZON;
    static constexpr Index DATASET_SIZE = OUR_ENVIRONMENTS * OUR_HORIZON, BATCH_SIZE = OUR_MINIBATCH;
    struct PPO_PARAMETERS : ppo::DefaultParameters<Types, Index, OUR_MINIBATCH> {
        static constexpr float GAMMA = OUR_DISCOUNT, LAMBDA = OUR_GAE_LAMBDA;
        static constexpr float ACTION_ENTROPY_COEFFICIENT = 0;
        static constexpr bool LEARN_ACTION_STD = false;
        static constexpr Index N_EPOCHS = OUR_EPOCHS;
    };
};
using Random = Device::SPEC::RANDOM::ENGINE<>;
using Config = ppo::loop::core::Config<Types, Index, Random, Pendulum, Settings>;

static Device device;
static Config::State<Config> state;

template <typename Layer> static void print(Layer &layer) {
    for (Index row = 0; row < Layer::OUTPUT_DIM; row++)
        for (Index column = 0; column < Layer::INPUT_DIM; column++)
            std::printf("%.9g ", rlt::get(device, layer.weights.parameters, row, column));
    std::puts("");
    for (Index row = 0; row < Layer::OUTPUT_DIM; row++)
        std::printf("%.9g ", rlt::get(device, layer.biases.parameters, row));
    std::puts("");
}

int main(int, char **arguments) {
    const int seed = std::atoi(arguments[1]), updates = std::atoi(arguments[2]);
    const float rate = std::atof(arguments[3]);
    const float noise = std::atof(arguments[4]), final_noise = std::atof(arguments[5]);
    rlt::malloc(device, state);
    rlt::init(device, state, seed);
    auto &actor = rlt::get_last_layer(state.ppo.actor);

    const std::clock_t began = std::clock();
    for (int update = 0; update < updates; update++) {
        const float progress = float(update) / updates;
        // This optimiser moves the critic too.
        state.actor_optimizer.parameters.alpha = rate * (1 - progress);
        rlt::set_all(device, actor.log_std.parameters,
                     std::log(noise) + progress * std::log(final_noise / noise));
        rlt::step(device, state);
    }
    std::printf("%.6f\n", double(std::clock() - began) / CLOCKS_PER_SEC);
    for (auto *moment : {&state.observation_normalizer.mean, &state.observation_normalizer.std}) {
        for (Index column = 0; column < 3; column++)
            std::printf("%.9g ", rlt::get(*moment, 0, column));
        std::puts("");
    }
    print(actor.input_layer);
    print(actor.hidden_layers[0]);
    print(actor.output_layer);
}
