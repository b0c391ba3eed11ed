/* Quanser's 3-DOF helicopter: three encoders and two motors. It runs on a PC, so floats are free. */
#include "driver.h"

#define PERIOD (RIG_PERIOD_US * 1e-6f)
#define DEGREES(n) ((n) * 0.017453293f)

#define RATE_FILTER_S 0.04f
#define STILL_TO_ZERO RL_TICKS(1000)
#define FASTEST_TURN DEGREES(1000) /* a second */
#define BELOW_REST DEGREES(3)
/* Volts that lift or tilt any of these rigs, for longer than it takes to move one count. */
#define LIFTING_VOLTS 26.0f
#define TILTING_VOLTS 8.0f
#define FROZEN_TICKS RL_TICKS(500)
#define NEAR_PITCH_STOP DEGREES(28)
#define NEAR_TOP_STOP DEGREES(58) /* above the rest */

#define LONGEST_BRAKING RL_TICKS(20000)
#define LONGEST_LANDING RL_TICKS(28000)

static const float radians_per_count[RL_AXES] = RIG_RADIANS_PER_COUNT;

static struct {
    int32_t count, zero;
    int32_t anchor; /* a count that it has stayed within one of for `still_ticks` */
    uint32_t still_ticks, forced_ticks;
    float angle, rate; /* from the rest */
} axes[RL_AXES];

static bool zeroed;
static float front_volts, back_volts;

static float magnitude(float value)
{
    return value < 0 ? -value : value;
}

static float clip(float value, float low, float high)
{
    return value < low ? low : value > high ? high : value;
}

static int32_t reading(float value, float one)
{
    return (int32_t)clip(value * one, -1e9f, 1e9f);
}

static int32_t difference(int32_t a, int32_t b)
{
    return (int32_t)((uint32_t)a - (uint32_t)b);
}

void rl_driver_start(void) {}

void rl_driver_tend(void) {}

/* False if the count jumped. */
static bool follow(uint8_t axis, int32_t count)
{
    float speed = difference(count, axes[axis].count) * radians_per_count[axis] * (1 / PERIOD);
    bool plausible = magnitude(speed) < FASTEST_TURN;
    axes[axis].count = count;
    axes[axis].angle = difference(count, axes[axis].zero) * radians_per_count[axis];
    if (plausible) {
        axes[axis].rate += (speed - axes[axis].rate) * (PERIOD / (RATE_FILTER_S + PERIOD));
    }
    if (!rl_within(difference(count, axes[axis].anchor), 1)) {
        axes[axis].anchor = count;
        axes[axis].still_ticks = axes[axis].forced_ticks = 0;
    } else if (axes[axis].still_ticks < STILL_TO_ZERO) {
        axes[axis].still_ticks++;
    }
    return plausible;
}

static bool at_rest(void)
{
    bool still = front_volts == 0 && back_volts == 0 && rl_now.state != STATE_RUNNING;
    for (uint8_t axis = 0; axis < RL_AXES; axis++) {
        still = still && axes[axis].still_ticks >= STILL_TO_ZERO;
    }
    return still;
}

/* The encoders are relative. A rig that comes to rest below its zero was held up when zeroed. */
static void zero_if_at_rest(void)
{
    if (at_rest() && (!zeroed || axes[RL_ELEVATION].angle < -DEGREES(1))) {
        for (uint8_t axis = 0; axis < RL_AXES; axis++) {
            axes[axis].zero = axes[axis].count;
            axes[axis].angle = 0;
        }
        zeroed = true;
    }
}

static bool is_frozen(uint8_t axis, bool forced)
{
    axes[axis].forced_ticks = forced ? axes[axis].forced_ticks + 1 : 0;
    return axes[axis].forced_ticks >= FROZEN_TICKS;
}

static uint8_t judge(bool plausible)
{
    float height = axes[RL_ELEVATION].angle, pitch = magnitude(axes[RL_PITCH].angle);
    bool level = pitch < NEAR_PITCH_STOP;
    bool lifting = front_volts + back_volts > LIFTING_VOLTS && height < NEAR_TOP_STOP && level;
    bool tilting = magnitude(front_volts - back_volts) > TILTING_VOLTS && height > DEGREES(5) && level;

    if (!zeroed) {
        return REASON_NOT_AT_REST;
    }
    if (!plausible || height < -BELOW_REST) {
        return REASON_SENSOR_IMPLAUSIBLE;
    }
    bool elevation_frozen = is_frozen(RL_ELEVATION, lifting);
    return is_frozen(RL_PITCH, tilting) || elevation_frozen ? REASON_SENSOR_FROZEN : REASON_NONE;
}

uint8_t rl_driver_read(int32_t *readings)
{
    int32_t counts[RL_AXES];
    if (!rl_port_axes(counts)) {
        return REASON_SENSOR_FAILED;
    }
    bool plausible = true;
    for (uint8_t axis = 0; axis < RL_AXES; axis++) {
        plausible = follow(axis, counts[axis]) && plausible;
    }
    zero_if_at_rest();

    readings[RIG_IN_ELEVATION] = reading(RIG_REST + axes[RL_ELEVATION].angle, RIG_ELEVATION_ONE);
    readings[RIG_IN_PITCH] = reading(axes[RL_PITCH].angle, RIG_PITCH_ONE);
    readings[RIG_IN_TRAVEL] = reading(axes[RL_TRAVEL].angle, RIG_TRAVEL_ONE);
    readings[RIG_IN_TRAVEL_RATE] = reading(axes[RL_TRAVEL].rate, RIG_TRAVEL_RATE_ONE);
    return judge(plausible);
}

void rl_driver_write(const int32_t *commands)
{
    front_volts = commands[RIG_OUT_FRONT_VOLTAGE] * (1 / RIG_FRONT_VOLTAGE_ONE);
    back_volts = commands[RIG_OUT_BACK_VOLTAGE] * (1 / RIG_BACK_VOLTAGE_ONE);
    rl_port_motors(front_volts, back_volts);
}

uint8_t rl_driver_pose(void)
{
    bool down = axes[RL_ELEVATION].angle < DEGREES(2);
    for (uint8_t axis = 0; axis < RL_AXES; axis++) {
        down = down && magnitude(axes[axis].rate) < 0.1f;
    }
    return down ? REASON_NONE : REASON_NOT_AT_REST;
}

/* Not the policy's job, as a policy that is still learning may be why the rig must land.
 * It tilts against the travel, hovers low until that has slowed, and sinks ever more slowly.
 * The integrator finds the hover voltage, which differs threefold between counterweight settings. */
bool rl_driver_land(uint32_t ticks, int32_t *commands)
{
    static float hover_volts;
    float height = axes[RL_ELEVATION].angle, climb = axes[RL_ELEVATION].rate;
    float travel_rate = axes[RL_TRAVEL].rate;
    if (!ticks) {
        hover_volts = 10;
    }
    if ((height < DEGREES(0.25f) && magnitude(climb) < 0.1f) || ticks > LONGEST_LANDING) {
        return false;
    }

    bool braking = magnitude(travel_rate) > 0.2f && ticks < LONGEST_BRAKING;
    float floor = braking ? DEGREES(8) : -DEGREES(2);
    float shortfall = clip(0.8f * (floor - height), -0.25f, 0.1f) - climb;
    hover_volts = clip(hover_volts + 80 * PERIOD * shortfall, 2, 24);
    float sum = clip(hover_volts + 60 * shortfall, 2, 40);

    float tilt = braking ? clip(1.5f * travel_rate, -DEGREES(25), DEGREES(25)) : 0;
    float split = 25 * (tilt - axes[RL_PITCH].angle) - 11 * axes[RL_PITCH].rate;
    split = clip(split, -sum, sum); /* more would add lift, as no motor pulls down */

    commands[RIG_OUT_FRONT_VOLTAGE] = reading((sum + split) / 2, RIG_FRONT_VOLTAGE_ONE);
    commands[RIG_OUT_BACK_VOLTAGE] = reading((sum - split) / 2, RIG_BACK_VOLTAGE_ONE);
    return true;
}
